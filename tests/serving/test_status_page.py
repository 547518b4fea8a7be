"""The page on the metrics port, in Chromium."""

import shutil

from monitoring_tools import FEEDS, add_config, add_identity
from playwright.sync_api import expect, sync_playwright
from serving_harness import PATIENCE, http_request, serve
from system_tools import needs
from weight_faults import X, damage, scaling

MARKUP = '<img src="x" onerror=alert(1)> café \\ {a="b"}'


@needs("chromium")
def test_it_shows_models_load_latency_and_alarms(despina_bin, tmp_path):
    add_identity(tmp_path, MARKUP)
    add_identity(tmp_path, "slow", delay_ms=120)
    add_config(tmp_path, "broken", "wrong")
    add_config(tmp_path, "checked", 'backend: "onnxruntime"')
    (tmp_path / "checked/1/model.onnx").write_bytes(scaling())
    flags = ["--model-repository", tmp_path, "--exit-on-error=0", "--check=verify", "--id=<b>"]
    expect.set_options(timeout=PATIENCE * 1000)
    with serve(despina_bin, *flags) as server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests, troubles = browser.new_page(), [], []
        page.on("request", lambda request: requests.append((request.method, request.url)))
        page.on("console", lambda message: troubles.append(message.text))
        page.on("pageerror", troubles.append)
        page.goto(f"http://{server.metrics}/")

        def cells(model):
            return page.locator("#models tr", has_text=model).locator("td")

        expect(page.locator("#state")).to_have_text("Not ready")
        names = page.locator("#models td:first-child")
        expect(names).to_have_text([MARKUP, "checked", "slow", "broken"])
        assert page.title().startswith("<b> ") and page.locator("img, b, form, input").count() == 0
        expect(cells("broken").nth(1)).to_have_text("failed to load")
        expect(page.locator("#alarms")).to_be_hidden()

        damage(server.process)
        server.infer("http", "checked", {"x0": X})
        for _ in range(4):
            server.infer("grpc", "slow", FEEDS)
        expect(cells("slow").nth(8)).to_have_text("4")
        _, state, version, rate, waiting, median, *_ = cells("slow").all_inner_texts()
        assert (state, version, waiting) == ("serving", "1", "0") and float(rate) > 0
        number, unit = median.split()
        assert float(number) * {"ms": 1, "s": 1000}[unit] > 100
        alarm = ["checked", "Mul", "weights", "repaired"]
        expect(page.locator("#alarms td:nth-child(-n + 4)")).to_have_text(alarm)
        page.screenshot(path=tmp_path / "status.png")
        page.set_viewport_size({"width": 400, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        assert all(
            m == "GET" and url.startswith(f"http://{server.metrics}/") for m, url in requests
        )
        assert troubles == []

        assert http_request(server.metrics, "/", b"{}").status == 405
        server.process.kill()
        expect(page.locator("#state")).to_have_text("No answer")
        browser.close()
