"""The user's own simulator: its public class, and how it is checked, stepped and turned into a model."""
