-- The source system. It exports all of its customers every day.
drop table if exists customers;
create table customers (day text, id integer, name text, country text);
insert into customers values
    ('2026-03-01', 1, 'Amélie', 'FR'),
    ('2026-03-01', 2, 'Jonas', 'DE'),
    ('2026-03-02', 1, 'Amélie', 'BE'),
    ('2026-03-02', 2, 'Jonas', 'DE'),
    ('2026-03-02', 3, 'Siobhán O''Neill', 'IE');

drop table if exists orders;
create table orders (day text, id integer primary key, customer_id integer, channel text, cents integer);
insert into orders values
    ('2026-03-01', 101, 1, 'web', 2500),
    ('2026-03-01', 102, 1, 'web', 1500),
    ('2026-03-01', 103, 2, 'store', 9900),
    ('2026-03-02', 104, 1, 'web', 700),
    ('2026-03-02', 105, 3, 'app', 4200),
    ('2026-03-02', 106, 2, 'store', 1100);
