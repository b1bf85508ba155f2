"""The two places in which ort_web.mjs runs: Node, and a page in headless Chromium."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Any

from ..protocol import Stop

SCRIPT = Path(__file__).with_name("ort_web.mjs")
BROWSERS = ("chromium", "chromium-browser", "google-chrome")
# WebGPU needs a secure origin. Nothing listens there: each request is answered from a file.
ORIGIN = "http://localhost"
FLAGS = ("--enable-unsafe-webgpu", "--host-resolver-rules=MAP * ~NOTFOUND", "--disable-gpu-watchdog")
# Playwright's time for a message grows with the square of its length, so a large cache would time out.
PIECE = 2**20
CALL = f"""async (name) => {{
  const request = JSON.parse(pieces.splice(0).join(""));
  globalThis.answer = JSON.stringify(await (await import("/{SCRIPT.name}"))[name](request));
  return answer.length;
}}"""


class Node:
    def __init__(self, dist: Path) -> None:
        self.bundle = (dist / "ort.node.min.mjs").as_uri()
        self.version = {"Node.js": subprocess.check_output(["node", "--version"], text=True).strip("v\n")}
        self.child = subprocess.Popen(["node", SCRIPT], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def call(self, function: str, request: dict[str, Any]) -> Any:
        assert self.child.stdin
        assert self.child.stdout
        self.child.stdin.write(f"{json.dumps([function, request])}\n".encode())
        self.child.stdin.flush()
        if line := self.child.stdout.readline():
            return json.loads(line)
        raise Stop("crash", f"Node.js exited with status {self.child.wait()}")


class Chromium:
    bundle = f"{ORIGIN}/ort.all.min.mjs"  # the bundle chooses JSEP over the native WebGPU provider

    def __init__(self, dist: Path, options: dict[str, str]) -> None:
        from playwright.sync_api import sync_playwright

        path = options.get("browser") or next(filter(None, map(shutil.which, BROWSERS)), None)
        flags = [*FLAGS, *options.get("flags", "").split()]
        browser = sync_playwright().start().chromium.launch(executable_path=path, args=flags)
        self.version = {"Chromium": browser.version}
        self.files = {f"{ORIGIN}/{file.name}": file for file in (SCRIPT, *dist.iterdir())}
        self.page = browser.new_page()
        self.page.route("**", self.answer)
        self.page.goto(f"{ORIGIN}/")
        self.page.evaluate("globalThis.pieces = []")

    def answer(self, route: Any) -> None:
        if file := self.files.get(route.request.url):
            kind = "application/wasm" if file.suffix == ".wasm" else "text/javascript"
            route.fulfill(path=file, content_type=kind)
        else:
            route.fulfill(body="", content_type="text/html")

    def call(self, function: str, request: dict[str, Any]) -> Any:
        text = json.dumps(request)
        for start in range(0, len(text), PIECE):
            self.page.evaluate("piece => { pieces.push(piece) }", text[start : start + PIECE])
        starts = range(0, self.page.evaluate(CALL, function), PIECE)
        pieces = (self.page.evaluate(f"answer.slice({start}, {start + PIECE})") for start in starts)
        return json.loads("".join(pieces))
