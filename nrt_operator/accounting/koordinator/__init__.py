"""What Koordinator's labels and annotations say of pods and CPUs. integrations/koordinator publishes for it."""
