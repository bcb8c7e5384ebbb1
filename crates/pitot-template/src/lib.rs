//! Jinja templates with Airflow's names, in which outside text stays data.
