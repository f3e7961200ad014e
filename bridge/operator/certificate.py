"""The service's certificate, which may be replaced while it runs."""

import ssl
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from bridge.model.errors import Refusal


class Certificate:
    """A server made with `context` answers each new connection with the certificate loaded last."""

    def __init__(self, cert_file: Path, key_file: Path | None, ca_file: Path | None) -> None:
        self.authority = b""  # what a client must trust, in PEM
        self.context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.context.sni_callback = self._choose
        self._files = cert_file, key_file or cert_file, ca_file or cert_file
        self._contents: list[bytes] | None = None
        self.reload()

    def reload(self) -> None:
        """Files that cannot be used, such as a pair that is half replaced, change nothing."""
        try:
            contents = [path.read_bytes() for path in self._files]
            if contents == self._contents:
                return
            current = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            current.load_cert_chain(*self._files[:2], password="")
            # Parsed, because the file may hold the key too, and the authority is published.
            authorities = x509.load_pem_x509_certificates(contents[2])
        except (OSError, ValueError) as error:
            files = ", ".join(map(str, dict.fromkeys(self._files)))
            raise Refusal(f"cannot load the TLS certificate from {files}: {error}") from None
        self._contents, self._current = contents, current
        self.authority = b"".join(authority.public_bytes(Encoding.PEM) for authority in authorities)

    def _choose(self, connection: ssl.SSLObject | ssl.SSLSocket, _name: str | None, _context: object) -> None:
        connection.context = self._current
