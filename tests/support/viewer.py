"""Starts `gconv view`, and a browser that can reach nothing else."""

import contextlib
import os
import signal
import socketserver
import subprocess
import sys
import threading

from harness import BUILD, GCONV

# Firefox's own requests, of which geckodriver's defaults leave these.
QUIET = {
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "browser.region.network.url": "",
    "browser.safebrowsing.provider.mozilla.updateURL": "",
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "toolkit.telemetry.enabled": False,
}


def environment(*folders):
    """That in which `gconv view` finds this Python, the built package, and those in `folders`."""
    path = os.pathsep.join(map(str, (BUILD / "python", *folders)))
    return {"GCONV_PYTHON": sys.executable, "PYTHONPATH": path}


@contextlib.contextmanager
def viewing(*arguments, env, cwd=None):
    """Yield the viewer's address. Afterwards, it must stop at Ctrl-C without a complaint."""
    with subprocess.Popen(
        [GCONV, "view", *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | env,
        cwd=cwd,
        # A shell's background job starts with the signal ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            url, message = process.stdout.readline().strip(), process.stderr.readline()
            assert url and "Ctrl-C" in message, message + process.stderr.read()
            yield url
            process.send_signal(signal.SIGINT)
            assert (process.communicate(timeout=30), process.returncode) == (("", ""), 0)
        finally:
            process.kill()


@contextlib.contextmanager
def dead_end_proxy():
    """Yield the port of a proxy that forwards nothing, and the list of what it was asked for."""
    requests = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            requests.append(self.rfile.readline().decode().strip())

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            yield proxy.server_address[1], requests
        finally:
            proxy.shutdown()


def start_firefox(folder, proxy_port):
    """Return a driver. Every request that is not for the loopback address goes to the proxy."""
    sys.path.append(str(folder / "driver"))
    from selenium import webdriver

    options = webdriver.FirefoxOptions()
    options.binary_location = str(folder / "bin/FirefoxApp/firefox")
    options.add_argument("-headless")
    preferences = QUIET | {"network.proxy.type": 1, "webgl.force-enabled": True}
    for scheme in ("http", "ssl"):
        preferences[f"network.proxy.{scheme}"] = "127.0.0.1"
        preferences[f"network.proxy.{scheme}_port"] = proxy_port
    for name, value in preferences.items():
        options.set_preference(name, value)
    env = os.environ | {
        "EGL_PLATFORM": "surfaceless",
        "LD_LIBRARY_PATH": str(folder / "lib"),
        "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1",  # Or services.settings.server is ignored.
        "MOZ_WEBGL_FORCE_EGL": "1",
    }
    # With the driver's path given, selenium does not start its manager, which downloads.
    service = webdriver.FirefoxService(str(folder / "bin/geckodriver"), env=env)
    driver = webdriver.Firefox(options, service)
    driver.set_window_size(1400, 950)
    return driver
