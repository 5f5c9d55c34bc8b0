"""LoRaWAN frames: reading them, counting the lost ones, and holding those that fit no sensor yet."""
