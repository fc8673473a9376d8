"""Encodes and decodes distid's public IDs, with no database.

PUBLIC_ID_KEY=<32 hex digits> python public_ids.py ord 1 ord_0k32d6ns5b0yq718xaqmrbx6ey
"""

import os
import re
import sys

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz"


def encode(prefix: str, key: bytes, id: int) -> str:
    # ECB is plain AES here, because there is exactly one block.
    aes = Cipher(algorithms.AES128(key), modes.ECB()).encryptor()
    number = int.from_bytes(aes.update(id.to_bytes(8, signed=True) + bytes(8)))
    symbols = (ALPHABET[number >> shift & 31] for shift in range(125, -1, -5))
    return f"{prefix}_{''.join(symbols)}"


def decode(prefix: str, key: bytes, text: str) -> int | None:
    """The ID, or None for a text that is mistyped, forged or of another prefix."""
    pattern = rf"\s*{prefix}_([0-7][{ALPHABET}]{{25}})\s*"
    match = re.fullmatch(pattern, text, re.ASCII | re.IGNORECASE)
    if not match:
        return None
    bits = "".join(f"{ALPHABET.index(symbol):05b}" for symbol in match[1].lower())
    aes = Cipher(algorithms.AES128(key), modes.ECB()).decryptor()
    block = aes.update(int(bits, 2).to_bytes(16))
    return int.from_bytes(block[:8], signed=True) if block[8:] == bytes(8) else None


if __name__ == "__main__":
    key = bytes.fromhex(os.environ["PUBLIC_ID_KEY"])
    prefix, *values = sys.argv[1:]
    for value in values:
        if "_" in value:
            id = decode(prefix, key, value)
            print("invalid" if id is None else id)
        else:
            print(encode(prefix, key, int(value)))
