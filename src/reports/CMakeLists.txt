gconv_add_layer(gconv_reports
  SOURCES devices.cc diff/align.cc diff/diff.cc diff/exported.cc diff/functions.cc diff_report.cc
          draw.cc examine.cc graphs.cc history.cc inspect.cc inspect_text.cc profile.cc progress.cc
          tensors.cc
  PUBLIC gconv_archive gconv_ir
  PRIVATE gconv_cuda gconv_lower gconv_onnx_converter gconv_readable_converter gconv_readable_onnx
          gconv_runtime gconv_type_inference deps::json)
