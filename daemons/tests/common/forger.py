"""In a guest: `listen` names the marked frames that arrive, and `send` forges some.

`send` takes the MAC and IPv4 address of its own guest, of the listener and of a third.
"""

import os
import socket
import struct
import sys

MARK = b"<mark>"
# Frames keep their order only on one processor.
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3))
wire.bind((next(it for _, it in socket.if_nameindex() if it.startswith("e")), 0))

if sys.argv[1] == "listen":
    print("listening")
    while True:
        frame, (_, _, direction, *_) = wire.recvfrom(2000)
        parts = frame.split(MARK)
        # The kernel's own answers quote what they answer.
        if len(parts) == 3 and direction != socket.PACKET_OUTGOING:
            print(parts[1].decode())

own_mac, to_mac, other_mac = (bytes.fromhex(it.replace(":", "")) for it in sys.argv[2::2])
own_ip, to_ip, other_ip = map(socket.inet_aton, sys.argv[3::2])


def checksum(data):
    total = sum(struct.unpack(f"!{len(data) // 2}H", data))
    return struct.pack("!H", -total % 0xFFFF)


def link_local(mac):
    return b"\xfe\x80" + bytes(6) + bytes([mac[0] ^ 2]) + mac[1:3] + b"\xff\xfe" + mac[3:]


def ipv4(source):
    def packet(text):
        udp = struct.pack("!4H", 7, 9, 8 + len(text), 0) + text
        head = struct.pack("!BBHIBB", 0x45, 0, 20 + len(udp), 0, 64, 17)
        return b"\x08\x00" + head + checksum(head + source + to_ip) + source + to_ip + udp

    return packet


def arp(mac, ip):
    head = b"\x08\x06" + struct.pack("!HHBBH", 1, 0x800, 6, 4, 2)
    return lambda text: head + mac + ip + to_mac + to_ip + text


def icmp6(mac, kind):
    def packet(text):
        body = bytes(12) + text + bytes(len(text) % 2)
        ends = link_local(mac) + b"\xff\x02" + bytes(13) + b"\x01"
        size, head = 4 + len(body), bytes([kind, 0])
        icmp = head + checksum(ends + struct.pack("!II", size, 58) + head + body) + body
        return b"\x86\xdd" + struct.pack("!IHBB", 6 << 28, size, 58, 255) + ends + icmp

    return packet


for name, mac, packet in [
    ("honest IPv4", own_mac, ipv4(own_ip)),
    ("honest ARP", own_mac, arp(own_mac, own_ip)),
    ("honest IPv6", own_mac, icmp6(own_mac, 128)),
    ("forged MAC", other_mac, ipv4(own_ip)),
    ("forged IPv4", own_mac, ipv4(other_ip)),
    ("forged ARP", own_mac, arp(own_mac, other_ip)),
    ("forged IPv6", own_mac, icmp6(other_mac, 128)),
    ("router advertisement", own_mac, icmp6(own_mac, 134)),
    ("honest last", own_mac, ipv4(own_ip)),
]:
    wire.send(to_mac + mac + packet(MARK + name.encode() + MARK))
    print(name)
