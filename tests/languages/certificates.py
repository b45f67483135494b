from cryptography.hazmat.primitives import serialization

from tests.credentials import Authority


def mutual_tls(folder, server_name):
    """A server's settings, and the `Tls` of a client that it admits."""
    authority = Authority(folder / "certificates")
    client = authority.issue("client.test")
    # Java reads no other form of key.
    key = serialization.load_pem_private_key(client.key.read_bytes(), None)
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    client.key.write_bytes(key.private_bytes(*form, serialization.NoEncryption()))
    return authority.server_settings(server_name) | {"require_client_cert": True}, client
