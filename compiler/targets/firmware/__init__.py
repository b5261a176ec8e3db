"""What the chips share: in-order cores with weights in flash and little RAM, run by QEMU."""
