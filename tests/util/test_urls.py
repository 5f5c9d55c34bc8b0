import pytest

from stapes.util.urls import Address


@pytest.mark.parametrize(
    ("typed", "site", "path"),
    [
        (" HTTPS://Example.org/hook/a@b?c=d\n", "https://example.org", "/hook/a@b?c=d"),
        ("https://me:a@b@example.org:443", "https://example.org", ""),
        ("http://example.org:8080/", "http://example.org:8080", "/"),
        ("http://[::1]:8000/a@elsewhere", "http://[::1]:8000", "/a@elsewhere"),
    ],
)
def test_an_address_leads_where_it_says(typed, site, path):
    address = Address.parse(typed, "it", ("http", "https"))
    assert (address.site, address.path) == (site, path)
