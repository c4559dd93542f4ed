"""A headless browser, off the network: Chromium, or with RNNP_BROWSER=firefox, Firefox."""

import os
import shutil
from pathlib import Path

from selenium import webdriver
from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.support.wait import WebDriverWait

FIREFOX = os.environ.get("RNNP_BROWSER") == "firefox"
DRIVER = "geckodriver" if FIREFOX else "chromedriver"


def launch(downloads):
    return (_firefox if FIREFOX else _chromium)(str(downloads))


def _chromium(downloads):
    options = webdriver.ChromeOptions()
    root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in (
        *("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"),
        *("disable-background-networking", "disable-component-update"),
        "disable-features=BackForwardCache,OptimizationHints",
        "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        *["no-sandbox"] * root,
    ):
        options.add_argument(f"--{flag}")
    preferences = {
        "download.default_directory": downloads,
        "profile.default_content_setting_values.automatic_downloads": 1,
    }
    options.add_experimental_option("prefs", preferences)
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which(DRIVER)))


def _firefox(downloads):
    options = webdriver.FirefoxOptions()
    options.binary_location = shutil.which("firefox")
    options.add_argument("-headless")
    for name, value in {
        "network.dns.disabled": True,
        "network.captive-portal-service.enabled": False,
        "network.connectivity-service.enabled": False,
        "app.update.disabledForTesting": True,
        "browser.download.folderList": 2,
        "browser.download.dir": downloads,
        "browser.download.alwaysOpenPanel": False,
        "general.smoothScroll": False,
        "security.fileuri.strict_origin_policy": True,  # As users have it. The driver turns it off.
    }.items():
        options.set_preference(name, value)
    return webdriver.Firefox(options, webdriver.FirefoxService(shutil.which(DRIVER)))


class Tab:
    """The few things that the tests ask of a browser."""

    def __init__(self, driver):
        self.driver = driver

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def each(self, selector, expression="e.innerText"):
        script = f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})"
        return self.run(script, selector)

    def one(self, selector, expression="e.innerText"):
        [value] = self.each(selector, expression)
        return value

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def mouse(self):
        return ActionChains(self.driver, duration=0)

    def click(self, selector):
        element = self.find(selector)
        self.run("arguments[0].scrollIntoView({block: 'nearest'})", element)
        element.click()

    def press(self, *keys):
        self.mouse().send_keys(*keys).perform()

    def idle(self):
        self.until(lambda: self.each("main[aria-busy=false]"))

    def do(self, *keys):
        """Press each key, and wait for what it starts."""
        for key in keys:
            self.press(key)
            self.idle()

    def tap(self, selector):
        self.click(selector)
        self.idle()

    def visit(self, address):
        self.driver.get(address)
        self.idle()

    def reload(self):
        self.driver.refresh()
        self.idle()

    @property
    def asked(self):
        """The name of the photo that the page asks about."""
        return Path(self.one("#name")).name

    def tiles(self, selector=".tile"):
        return [Path(name).name for name in self.each(selector, "e.card.name")]

    def select(self, *names):
        shown = self.tiles()
        for name in names:
            self.click(f"#tiles > :nth-child({shown.index(name) + 1}) .tile")

    def open_class(self, name):
        self.tap(f"#classes button:nth-child({self.each('#classes bdi').index(name) + 1})")

    def until(self, condition):
        return WebDriverWait(self.driver, 20, 0.02).until(lambda _: condition())

    def double_click(self, selector):
        self.mouse().double_click(self.find(selector)).perform()

    def resize(self, width, height):
        """Give the page itself this size, without the browser's own bars."""
        if not FIREFOX:  # Chromium's own window can't be as narrow as a phone.
            size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
            self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
            return
        self.driver.set_window_size(width, height)
        extra = self.run("return [outerWidth - innerWidth, outerHeight - innerHeight]")
        self.driver.set_window_size(width + extra[0], height + extra[1])

    def ready_to_confirm(self):
        """Wait until the button that confirms a screenful works, and return its count."""
        self.until(lambda: all(self.each("#tiles img", "e.complete")))
        self.run("return new Promise(done => requestAnimationFrame(() => setTimeout(done, 50)))")
        self.until(lambda: not self.one("#confirm", "e.disabled"))
        return int(self.one("#confirm").split()[2])

    def uncovered(self, selector):
        """For each element, whether its top and its bottom can both be seen."""
        return self.each(
            selector,
            """(({x, top, bottom, width}) => [top + 2, bottom - 2].every(
                y => e.contains(document.elementFromPoint(x + width / 2, y))
            ))(e.getBoundingClientRect())""",
        )

    def errors(self):
        """What the pages have logged since the last call. Only Chromium's driver tells."""
        return [] if FIREFOX else [line["message"] for line in self.driver.get_log("browser")]
