"""Complex numbers and Fourier transforms, against eager PyTorch."""

import pytest
import torch
from lowering import in_full_runs
from torch import fft, randn


def pairs(*results):
    return [torch.view_as_real(z.resolve_conj()) if z.is_complex() else z for z in results]


def test_arithmetic(agrees):
    def cases(x, y):
        a, b = torch.view_as_complex(x), torch.polar(y.abs(), y * 3)
        return pairs(
            *(a * b, a / b, a + b, a.sub(b, alpha=2), y * a, a * y.double(), y * 2j, a + 1, -a),
            *(a.abs(), a.exp(), a.conj(), a.real, a.imag, torch.complex(y, x[..., 0])),
        )

    agrees(cases, randn(2, 3, 2), randn(3))


def test_rearranging(agrees):
    def cases(x, index):
        z = torch.view_as_complex(x)
        return pairs(
            *(z.view(z.shape[1], -1), z[1:, None], z[0], z[index], z.transpose(0, 1).flatten()),
            *(torch.cat([z, z * z]), z.sum(1), z.to("cpu"), z.to(torch.complex128)),
            *z.split([1, z.shape[1] - 1], 1),
        )

    index = torch.tensor([1, 0, 1])
    agrees(cases, randn(3, 4, 2), index, also=[randn(4, 5, 2), index])


@pytest.mark.parametrize("opset", [21, *in_full_runs(18)])
def test_transforms(agrees, opset):
    def cases(x):
        z = torch.complex(x, x.flip(0))
        return pairs(
            *(fft.fft(x), fft.ifft(z, 5, 1), fft.fft(z, 150, norm="forward"), fft.fft(x.long())),
            *(fft.rfft(x), fft.rfft(x, 9, 0, "ortho"), fft.irfft(z), fft.irfft(z, 7, 1)),
            *(fft.fft2(z), fft.ifft2(x, (2, 8)), fft.rfft2(x), fft.irfft2(z, norm="ortho")),
            *(fft.fftn(x), fft.ifftn(z, (3, -1)), fft.rfftn(x, dim=(2, 0)), fft.irfftn(z, (4, 5))),
            torch.ops.aten._fft_c2c(z, [0, 2], 1, False),
        )

    agrees(cases, 3 * randn(3, 4, 6), opset=opset)


@pytest.mark.filterwarnings("ignore:A window was not provided")
def test_spectrograms(agrees):
    def cases(x):
        hann, hamming = torch.hann_window(400), torch.hamming_window(9, periodic=False)
        return pairs(
            torch.stft(x, 400, 160, window=hann, return_complex=True).abs() ** 2,
            torch.stft(x[0], 16, 50, 9, hamming, False, normalized=True, return_complex=True),
            torch.stft(x, 64, onesided=False, return_complex=True),
        )

    agrees(cases, randn(2, 900))


def test_what_needs_a_complex_tensor_is_refused(refuses):
    refuses(fft.fft, randn(4), "view_as_real")
    refuses(lambda x: fft.fft(x).sqrt().real, randn(4), "must be real")
    refuses(lambda x: torch.cat([x.long(), fft.fft(x)]).real, randn(4), "mixes real and complex")


def test_a_write_to_one_part_is_refused(refuses):
    def write(x):
        z = fft.fft(x)
        z.real.zero_()
        return z.abs()

    refuses(write, randn(4), "may share memory")


def test_istft_and_angle(agrees):
    def restored(x):
        window = torch.hann_window(12)
        spectrum = torch.stft(x, 16, 4, 12, window, return_complex=True)
        changed = torch.polar(spectrum.abs().sqrt(), (spectrum * (1 + 2j)).angle())
        return (
            torch.istft(changed, 16, 4, 12, window),
            torch.istft(spectrum[0], 16, 4, 12, window, normalized=True, length=30),
        )

    agrees(restored, torch.randn(2, 40))
