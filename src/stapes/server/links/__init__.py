"""What takes in the messages of MQTT brokers and LoRaWAN network servers."""
