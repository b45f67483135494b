"""Tokens and certificates for tests."""

import trustme

from envwire import Tls

TRAINER = "trainer-0123456789abcdef"
AGENT = "agent-0123456789abcdef"


def token_file(folder):
    path = folder / "tokens"
    path.write_text(f"trainer {TRAINER}\nagent {AGENT}\n")
    return path


class Authority:
    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self._ca = trustme.CA()
        self._folder = folder
        self.ca = folder / "ca.pem"
        self._ca.cert_pem.write_to_path(self.ca)

    def issue(self, name):
        """Write a certificate for a name, and return the `Tls` of whoever holds it."""
        issued = self._ca.issue_cert(name)
        cert, key = self._folder / f"{name}.pem", self._folder / f"{name}.key"
        issued.cert_chain_pems[0].write_to_path(cert)
        issued.private_key_pem.write_to_path(key)
        return Tls(self.ca, cert, key)

    def server_settings(self, name="127.0.0.1"):
        tls = self.issue(name)
        return {"tls_cert": tls.cert, "tls_key": tls.key, "tls_ca": self.ca}
