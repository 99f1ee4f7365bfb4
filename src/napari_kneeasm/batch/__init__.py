"""Commands over cohorts that write into an output folder."""
