"""What the tasks that learn from BLE signals share."""
