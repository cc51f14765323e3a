"""The page on proxies, behind Debian's nginx on loopback."""

from collections.abc import Callable

import pytest
from pages import Page
from terminal import Terminal

HTTP_1_1 = "proxy_http_version 1.1;"
TOKEN = '-H "Authorization: Bearer $(cat app.token)"'


def site(page: Page, terminal: Terminal, port: int) -> str:
    """The page's configuration, with this terminal's daemon and its certificate."""
    text, data = page.block("proxy_pass", "nginx").text, terminal.folder / "sumac-data"
    for old, new in {
        "127.0.0.1:7370": f"127.0.0.1:{terminal.port}",
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/sumac/fullchain.pem": f"{data}/tls.pem",
        "/etc/sumac/key.pem": f"{data}/secrets/tls.key",
    }.items():
        assert old in text
        text = text.replace(old, new)
    return text


def start_nginx(terminal: Terminal, name: str, site: str, url: str) -> None:
    """Runs an nginx that writes nothing outside its own folder."""
    folder = terminal.folder / name
    folder.mkdir()
    paths = "".join(f"{kind}_temp_path {kind};" for kind in "client_body proxy fastcgi scgi uwsgi".split())
    main = "daemon off; master_process off; pid pid; events {}"
    (folder / "conf").write_text(f"{main} http {{ access_log off; {paths}\n{site}}}")
    terminal.do(f"nginx -p {folder} -c conf & eventually curl -fs {url}/readyz")


@pytest.mark.page("docs/proxy.md")
def test_proxy(terminals: Callable[[str], Terminal], page: Page) -> None:
    reader = terminals("reader")
    reader.do("""
        new_ledger; daemon=$!; alice_and_bob; pay_rent; sumac seal --wait
        cp sumac-data/{pins.json,secrets/app.token} .
        export SUMAC_CA_FILE=sumac-data/tls.pem CURL_CA_BUNDLE=sumac-data/tls.pem
    """)
    ports = reader.reserve_port(), reader.reserve_port()
    documented, older = urls = [f"https://127.0.0.1:{port}" for port in ports]
    start_nginx(reader, "documented", site(page, reader, ports[0]), documented)
    assert HTTP_1_1 in site(page, reader, ports[1])
    start_nginx(reader, "older", site(page, reader, ports[1]).replace(HTTP_1_1, ""), older)

    statement = reader.do("sumac statement --asset EUR --account alice")
    for url in urls:
        put = {"https://sumac.example": url}
        used = reader.paste("sumac verify", put=put | {"pins.json": "pins.json --allow-dev-keys"})
        used.prints(statement, "valid: 5 requests")
        reader.paste("last_line", put=put)
        assert reader.do("cat alice.csv; rm alice.csv") == statement
        assert reader.do(f"sumac events --no-follow --url {url}").count("\n") == 14

    (reader.folder / "largest").write_text('{"requests":[]}'.ljust(8 << 20))
    bulk = f"curl -fsS {TOKEN} --data-binary @largest {documented}/v1/requests/bulk"
    assert reader.do(bulk) == '{"results":[]}'

    # Both proxies pass on that the daemon was killed in the middle of a stream.
    for index, url in enumerate(urls):
        follow = f"curl -sN {TOKEN} {url}/v1/events > events{index}"
        reader.do(f"{follow} & curls[{index}]=$!; eventually grep -q final events{index}")
    reader.do("kill -KILL $daemon")
    for index in range(len(urls)):
        assert reader.do(f"wait ${{curls[{index}]}} || echo cut") == "cut"
