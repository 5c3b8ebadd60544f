"""Reports in a real browser."""

import shutil
from pathlib import Path


def opened(browser, result, folder):
    """The page on its own, away from the plots. It must ask for nothing and complain of nothing."""
    result.save(folder / "saved")
    alone = Path(shutil.copy(folder / "saved" / "report.html", folder))
    page, trouble = browser.new_page(), []
    page.on("request", lambda x: x.url.startswith(("data:", alone.as_uri())) or trouble.append(x))
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda x: trouble.append(x))
    page.goto(alone.as_uri())
    assert all(page.eval_on_selector_all("img", "images => images.map(i => i.naturalWidth)"))
    return page, trouble
