insert into dim_customer (day, customer_id, name, country)
select day, id, name, country from staged_customers where day = '{{ ds }}'
on conflict (day, customer_id) do update set name = excluded.name, country = excluded.country;
