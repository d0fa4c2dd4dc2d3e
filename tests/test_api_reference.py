import re

import bayeskit as bk
from docs import api


def test_lists_every_public_name():
    topics = (names for section in api.SECTIONS.values() for names in section.values())
    listed_names = [name for names in topics for name in names.split() if "." not in name]
    assert sorted(listed_names) == sorted(bk.__all__), "edit SECTIONS in docs/api.py"


def test_page_is_up_to_date():
    assert api.PATH.read_text(encoding="utf-8") == api.render_page(), "run: python docs/api.py"


def test_links_resolve_to_pages():
    links = {*re.findall(r"\]\(([\w-]+\.md)\)", api.render_page())}
    assert links
    assert links <= {page.name for page in api.PATH.parent.iterdir()}
