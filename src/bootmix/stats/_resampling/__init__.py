"""The samples, and one file for each scheme: its public class and how it draws."""
