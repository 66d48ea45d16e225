import re
from html.parser import HTMLParser


class Page(HTMLParser):
    """The tags, links and text that a browser would find. `in_view` leaves out what is folded."""

    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self.links, self.text, self.in_view = html, [], [], "", ""
        self._open, self._within = [], None
        self.feed(html)
        self.text, self.in_view = (" ".join(text.split()) for text in (self.text, self.in_view))

    def section(self, name):
        return Page(re.search(rf'<section id="{name}">.*?</section>', self.html, re.DOTALL)[0])

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name.endswith(("href", "src"))]
        if tag == "details":
            self._open.append("open" in dict(attrs))
        if tag in ("style", "summary"):
            self._within = tag
        if tag in ("td", "th", "text"):
            self.handle_data(" ")

    def handle_endtag(self, tag):
        if tag == "details":
            self._open.pop()
        if tag == self._within:
            self._within = None

    def handle_data(self, data):
        if self._within != "style":
            self.text += data
            self.in_view += data * all(self._open[: -1 if self._within else None])
