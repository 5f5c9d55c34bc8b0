"""The ways from the outbox to a server: HTTP, MQTT and a radio modem."""
