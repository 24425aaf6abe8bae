"""The Raspberry Pi Pico W and Pico 2 W: their firmware as a UF2 file, and the drive that takes it."""
