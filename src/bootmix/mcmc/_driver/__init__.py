"""What the samplers share: their target, their adaptation, and the running of their chains."""
