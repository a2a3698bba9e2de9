"""Every AMQP type that Proton can write, and a description of encoded messages that keeps those types."""

from uuid import UUID

from proton import (
    UNDESCRIBED, Array, Data, Described, Message, byte, char, decimal32, decimal64, decimal128, float32, int32, short,
    symbol, timestamp, ubyte, uint, ulong, ushort,
)  # fmt: skip

ID = UUID("f81d4fae-7dec-11d0-a765-00a0c91e6bf6")
INFINITY = float("inf")

# The values at which each type changes its encoding, and its extremes.
SCALARS = {
    Data.NULL: [None],
    Data.BOOL: [True, False],
    Data.UBYTE: [ubyte(0), ubyte(255)],
    Data.USHORT: [ushort(0), ushort(65535)],
    Data.UINT: [uint(n) for n in (0, 255, 256, 2**32 - 1)],
    Data.ULONG: [ulong(n) for n in (0, 255, 256, 2**53 + 1, 2**64 - 1)],
    Data.BYTE: [byte(-128), byte(127)],
    Data.SHORT: [short(-32768), short(32767)],
    Data.INT: [int32(n) for n in (0, -128, 127, -129, 128, -(2**31), 2**31 - 1)],
    Data.LONG: [0, -128, 127, -129, 128, 2**53 + 1, -(2**63), 2**63 - 1],
    Data.FLOAT: [float32(n) for n in (0.1, 1, -0.0, INFINITY, float("nan"))],
    Data.DOUBLE: [0.1, 1.0, -0.0, 5e-324, -INFINITY, float("nan")],
    Data.DECIMAL32: [decimal32(0x3180006E), decimal32(0x7C000000)],
    Data.DECIMAL64: [decimal64(0x318000000000006E), decimal64(0xF800000000000000)],
    Data.DECIMAL128: [decimal128(bytes.fromhex("303c000000000000000000000000006e"))],
    Data.CHAR: [char("a"), char("é"), char("\U0001f600")],
    Data.TIMESTAMP: [timestamp(n) for n in (0, -1, 1311704463521, 2**63 - 1)],
    Data.UUID: [ID],
    Data.BINARY: [b"", bytes(range(255)), bytes(range(256))],
    Data.STRING: ["", "\ufeffhé\0llo \U0001f600", "s" * 255, "s" * 256],
    Data.SYMBOL: [symbol(""), symbol("a:b"), symbol("s" * 256)],
}

EVERY_SCALAR = [value for values in SCALARS.values() for value in values]

COMPOUNDS = {
    Data.LIST: [[], EVERY_SCALAR, [[[]], {}, [None]]],
    Data.MAP: [
        {},
        {"b": 1, "2": uint(2), "1": None, "__proto__": {"a": []}},
        {symbol("a"): ubyte(1)},
        {uint(1): "uint", ulong(2): "ulong", ID: "uuid", None: "null", symbol("s"): 0, "t": 0},
    ],
    Data.ARRAY: [
        *(Array(UNDESCRIBED, kind, *values) for kind, values in SCALARS.items()),
        Array(UNDESCRIBED, Data.INT),
        Array(UNDESCRIBED, Data.UINT, *map(uint, range(300))),
        Array(UNDESCRIBED, Data.LIST, [uint(1)], ["a", None]),
        Array(UNDESCRIBED, Data.MAP, {"a": short(1)}, {}),
        Array(UNDESCRIBED, Data.ARRAY, Array(UNDESCRIBED, Data.BYTE, byte(1)), Array(UNDESCRIBED, Data.STRING, "a")),
        Array(symbol("example:point"), Data.INT, int32(1), int32(2)),
    ],
    Data.DESCRIBED: [
        Described(symbol("example:url"), "amqp://example"),
        Described(ulong(0x0000BEEF00000001), [uint(1), Described(symbol("inner"), None)]),
    ],
}


def type_name(kind):
    return {Data.BOOL: "boolean"}.get(kind) or Data.type_name(kind)


def messages():
    """A message for each value, with its type as the subject; then one for each kind of id, section and body."""
    for kind, values in {**SCALARS, **COMPOUNDS}.items():
        for value in values:
            # Proton leaves the body out if it is None.
            yield Message(subject=type_name(kind), body=[value])
    for identifier in ("text", ulong(2**64 - 1), ID, ID.bytes):
        yield Message(subject="ids", id=identifier, correlation_id=identifier, body="")
    yield Message(subject="data", body=b"\0\xff", inferred=True)
    yield Message(subject="sequence", body=[uint(1), "two"], inferred=True)
    yield Message(subject="binary value", body=b"\0\xff")
    yield Message(
        subject="sections", durable=True, priority=9, ttl=60, first_acquirer=True, delivery_count=3,
        user_id=b"ada", address="there", reply_to="here", content_type="text/plain", content_encoding="gzip",
        expiry_time=4102444800, creation_time=1311704463, group_id="group", group_sequence=7, reply_to_group_id="back",
        annotations={symbol("x-opt-all"): EVERY_SCALAR, ulong(7): ubyte(7)},
        properties={f"p{index}": value for index, value in enumerate(EVERY_SCALAR)},
        body="text",
    )  # fmt: skip


def tree(data):
    """The value at the cursor as [type, value], or as [type, *children]."""
    kind = data.type()
    if kind not in COMPOUNDS:
        value = data.get_object()
        return [type_name(kind), bytes(value).hex() if kind in (Data.BINARY, Data.DECIMAL128) else str(value)]
    node = [f"array of {type_name(data.get_array()[2])}" if kind == Data.ARRAY else type_name(kind)]
    data.enter()
    while data.next() is not None:
        node.append(tree(data))
    data.exit()
    return node


HEADER, PROPERTIES = "ulong(112)", "ulong(115)"


def describe(payload):
    """Each section as Proton's decoder reads it. A default that is spelt out equals one that is left out."""
    message = Message()
    message.decode(payload)
    sections = [[message.durable, message.priority, message.ttl, message.first_acquirer, message.delivery_count]]
    while payload:
        data = Data()
        payload = payload[data.decode(payload) :]
        data.rewind()
        data.next()
        _, (_, descriptor), content = tree(data)
        while descriptor == PROPERTIES and content[-1][0] == "null":
            content.pop()
        if descriptor != HEADER:
            sections.append([descriptor, content])
    return sections


def data_sections(payload):
    """The bytes of every data section. Proton's own Message keeps only one."""
    body, view = bytearray(), memoryview(payload)
    while view:
        data = Data()
        view = view[data.decode(bytes(view[: 256 * 1024])) :]
        data.rewind()
        data.next()
        data.enter()
        data.next()
        if data.get_ulong() == 0x75:
            data.next()
            body += data.get_binary()
    return body
