"""What a volunteer does and sees on the page."""

from playwright.sync_api import expect
from support.browsers import scrolls_sideways


def press(page, name):
    page.get_by_role("button", name=name).click()


def hear(page, share=0.25):
    """Wait until the present clip is this far along."""
    page.locator("#progress").evaluate(
        "async (bar, share) => { while (bar.value < share) await new Promise((go) => setTimeout(go, 50)) }",
        share,
    )


def record(page):
    """One short clip. On a busy machine, a real gap may cost the first try."""
    before = page.locator("#clips li").count()
    press(page, "Start recording")
    page.evaluate("""async () => {
        const bar = document.getElementById("progress");
        while (bar.value < 0.22) await new Promise((go) => setTimeout(go, 50));
        document.getElementById("record").click();
    }""")
    expect(page.locator("#clips li")).to_have_count(before + 1)


def says(page, text):
    expect(page.get_by_text(text)).to_be_visible()
    assert not scrolls_sideways(page)


def counts(page, name, number):
    expect(page.locator(f"#{name}")).to_have_text(f"{number:,}")


def come_back(page):
    page.evaluate("dispatchEvent(new Event('online'))")
