"""The ways to learn: PPO with an optional AMP style reward, and imitation of a teacher."""
