"""Tables that answer questions about a fit: functions of a Design and its draws."""
