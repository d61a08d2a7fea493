"""What the agent and the controller both need to run: kopf, logs, health, metrics, pacing and a clean exit."""
