"""How alarms leave the bridge: the console's feed, MQTT, notifications and signs of life."""
