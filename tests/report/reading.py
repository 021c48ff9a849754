"""Reads what a report's explorer shows."""

import base64
import json
import re
import zlib

import numpy as np


def settled(page):
    """Wait until all is drawn."""
    page.wait_for_selector("[aria-busy]", state="detached")
    return page


def click(page, selector):
    page.locator(selector).first.click()
    return settled(page)


def go_back(page, gone="#viewer"):
    """Press Back, and wait until something has gone."""
    page.evaluate("history.back()")
    page.wait_for_selector(gone, state="hidden")


def found(page):
    """The count that the explorer states."""
    return int(re.match(r"[\d,]+", page.inner_text("#matching"))[0].replace(",", ""))


def listing(page):
    """The rows of the explorer's table, each as a dict."""
    script = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    header, *rows = page.locator("#listing tr").evaluate_all(script)
    return [dict(zip(header, row, strict=True)) for row in rows]


def cards(page):
    """The names under the small pictures."""
    return page.locator("#cards b").all_inner_texts()


def legend(page, selector="#legend"):
    return [text.strip() for text in page.locator(f"{selector} li").all_inner_texts()]


def pixels(page, selector="#viewer canvas"):
    """A digest of what a canvas shows, once the browser has laid it out."""
    script = """async canvas => {
        await new Promise(requestAnimationFrame);
        await new Promise(requestAnimationFrame);
        return canvas.toDataURL();
    }"""
    return hash(settled(page).locator(selector).first.evaluate(script))


def count_colour(page, colour, selector="#viewer canvas", within=6):
    """How many pixels of a canvas have about the colour "#rrggbb"."""
    script = """(canvas, [colour, within]) => {
        const pen = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
        pen.drawImage(canvas, 0, 0);
        const { data } = pen.getImageData(0, 0, canvas.width, canvas.height);
        let count = 0;
        for (let at = 0; at < data.length; at += 4) {
            count += colour.every((value, band) => Math.abs(data[at + band] - value) <= within);
        }
        return count;
    }"""
    wanted = list(bytes.fromhex(colour[1:]))
    return settled(page).locator(selector).first.evaluate(script, [wanted, within])


def point_at(page, x, y, size):
    """Put the pointer on (x, y) of the one large panel, of this size, and read the tip."""
    box = page.locator("#viewer canvas").bounding_box()
    room = np.array([box["width"], box["height"]])
    at = room / 2 + (np.array([x, y]) - np.divide(size, 2)) * (room / size).min()
    page.mouse.move(round(box["x"] + at[0]), round(box["y"] + at[1]))
    return page.locator("#viewer-tip:visible div").all_inner_texts()


def held(path):
    """The JSON of the explorer in a report's file, without a browser."""
    text = re.search(r'id="explorer-data"[^>]*>([^<]*)', path.read_text("utf-8"))[1]
    content = zlib.decompress(base64.b64decode(text))
    return json.loads(content[4 : 4 + int.from_bytes(content[:4], "little")])
