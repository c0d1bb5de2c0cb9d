"""Time the review page in Chromium, on a cohort of many links to one segmented scan.

    python tools/review_benchmark.py [--scans 5000] [--scan FILE] [--decided 2500]

The server reads and cuts every scan afresh, as it would in a real cohort, but from a warm disk.
"""

import argparse
import math
import os
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from hipposeg.cohort.cohort import Cohort
from hipposeg.store.owned import write_table
from hipposeg.store.records import PICTURE, Records
from hipposeg.store.sidecar import sidecar_of

COMMAND = [sys.executable, "-m", "hipposeg"]
EXAMPLE = Path(__file__).parent.parent / "examples" / "colin27.nii.gz"
DRAWN = "document.querySelector('#stage').ariaBusy === 'false'"
# Playwright's own waits either poll at every frame, which costs the browser, or only now and then.
UNTIL_DRAWN = f"""() => new Promise((resolve) => {{
  const look = () => {DRAWN} && requestAnimationFrame(resolve);
  new MutationObserver(look).observe(document.querySelector("#stage"), {{ attributes: true }});
  look();
}})"""
# Milliseconds from a key to the frame after the next scan has been drawn.
TIME_A_KEY = f"""async (key) => {{
  const frame = () => new Promise(requestAnimationFrame);
  const start = performance.now();
  document.body.dispatchEvent(new KeyboardEvent("keydown", {{ key, bubbles: true }}));
  do await frame(); while (!({DRAWN}));
  await frame();
  return performance.now() - start;
}}"""
# For each move of the pointer: the milliseconds from its event to the end of the next frame.
TIME_MOVES = """() => {
  window.lags = [];
  addEventListener("pointermove", ({ timeStamp }) => {
    requestAnimationFrame(() => setTimeout(() => lags.push(performance.now() - timeStamp)));
  });
}"""
MAY_DECIDE = "#accept[aria-disabled=false]"
KEYS, MOVES = 20, 200


def make_cohort(folder: Path, scan: Path, count: int, decided: int) -> Path:
    scans, output = folder / "scans", folder / "out"
    scans.mkdir()
    suffix = "".join(scan.suffixes)
    (scans / f"s00000{suffix}").symlink_to(scan.resolve())
    subprocess.run([*COMMAND, "predict", scans, "-o", output], check=True, capture_output=True)
    records = Records(output).refresh()
    (first,) = records.by_mask.values()
    for n in range(1, count):
        link, mask = scans / f"s{n:05}{suffix}", f"s{n:05}.nii.gz"
        link.symlink_to(scan.resolve())
        os.link(output / first.mask, output / mask)
        os.link(sidecar_of(output / first.mask), sidecar_of(output / mask))
        os.link(records.file(first.mask, PICTURE), records.file(mask, PICTURE))
        ids = first.ids | {"participant_id": f"s{n:05}"}
        records.save(replace(first, mask=mask, source=str(link), name=str(link), ids=ids))
    rows = [{"scan": scans / f"s{n:05}{suffix}", "decision": "accept"} for n in range(decided)]
    write_table(output / "review.csv", ("scan", "decision", "note"), rows)
    return output


def time_keys(page: Page, pause_seconds: float) -> str:
    times = []
    for _ in range(KEYS):
        time.sleep(pause_seconds)
        page.wait_for_selector(MAY_DECIDE)
        times.append(page.evaluate(TIME_A_KEY, "a"))
    return summary(times)


def time_stroke(page: Page) -> None:
    """Circle over the left hippocampus with a wide brush, and save that."""
    page.keyboard.type("4+++++")
    box = page.locator(".large canvas").bounding_box()
    x, y = box["x"] + 0.25 * box["width"], box["y"] + 0.5 * box["height"]
    page.mouse.move(x, y)
    page.mouse.down()
    page.evaluate(TIME_MOVES)
    for n in range(MOVES):
        page.mouse.move(x + n / 6 * math.cos(n / 8), y + n / 6 * math.sin(n / 8))
    page.mouse.up()
    print(f"from a move of the brush to its frame: {summary(page.evaluate('lags'))}")
    start = time.perf_counter()
    page.keyboard.press("Control+s")
    page.wait_for_selector("#strokes:text-is('Saved.')")
    print(f"saving, checking and showing the mask: {time.perf_counter() - start:.2f} s")


def time_alarm(page: Page, server: subprocess.Popen) -> None:
    server.send_signal(signal.SIGSTOP)
    start = time.perf_counter()
    try:
        page.wait_for_function("() => !document.querySelector('#alert').hidden")
        print(f"from a suspended server to the alarm: {time.perf_counter() - start:.1f} s")
    finally:
        server.send_signal(signal.SIGCONT)


def summary(times_ms: list[float]) -> str:
    median, slowest = statistics.median(times_ms), max(times_ms)
    return f"median {median:.0f} ms, slowest {slowest:.0f} ms of {len(times_ms)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=5000)
    parser.add_argument("--scan", type=Path, default=EXAMPLE)
    parser.add_argument("--decided", type=int, default=2500)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        output = make_cohort(Path(folder), arguments.scan, arguments.scans, arguments.decided)
        start = time.perf_counter()
        Cohort(output).rebuild()
        print(f"rebuilding the table and the report: {time.perf_counter() - start:.2f} s")
        print(f"report.html: {(output / 'report.html').stat().st_size / 1e6:.1f} MB")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(120_000)
        start = time.perf_counter()
        command = [*COMMAND, "review", output, "--no-browser"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                address = re.search(r"http://\S+", server.stdout.readline())[0]
                print(f"from the command to its address: {time.perf_counter() - start:.2f} s")
                printed = time.perf_counter()
                page.goto(address)
                page.evaluate(UNTIL_DRAWN)
                drawn = time.perf_counter()
                print(f"from the address to the first scan: {drawn - printed:.2f} s")
                print(f"from the command to the first scan: {drawn - start:.2f} s")
                page.wait_for_selector("#progress:has-text('decided')")
                print(f"from the command to the whole list: {time.perf_counter() - start:.2f} s")
                print(f"the next scan, after a second's look: {time_keys(page, 1)}")
                print(f"the next scan, as fast as the page allows: {time_keys(page, 0)}")
                start = time.perf_counter()
                page.wait_for_selector("#last output:text-is('accepted, saved')")
                print(
                    f"until the last of those is on the disk: {time.perf_counter() - start:.2f} s"
                )
                time_stroke(page)
                page.wait_for_selector("#alert", state="hidden")
                time_alarm(page, server)
            finally:
                server.terminate()
                print(server.stdout.readlines()[-1], end="")


if __name__ == "__main__":
    main()
