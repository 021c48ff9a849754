"""Checks that a count which is clicked is the count that the explorer shows."""

from tests.report.reading import found, settled


def follow_counts(page, selector):
    """Click each link whose last line is a count, and give how many there were."""
    links = page.locator(selector).all()
    for link in links:
        count = float(link.inner_text().split()[-1].replace(",", ""))
        link.click()
        assert found(settled(page)) == count, page.url
    return len(links)
