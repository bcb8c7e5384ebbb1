create table if not exists staged_customers (day text, id integer, name text, country text);
create table if not exists staged_orders (day text, id integer, customer_id integer, channel text, cents integer);

create table if not exists channels (channel_key integer primary key, name text not null unique);

-- One row for each customer and day, so that days can be loaded in any order.
create table if not exists dim_customer (
    customer_key integer primary key,
    day text not null,
    customer_id integer not null,
    name text not null,
    country text not null,
    unique (day, customer_id)
);

create table if not exists fact_orders (
    order_id integer primary key,
    day text not null,
    customer_key integer not null references dim_customer,
    channel_key integer not null references channels,
    cents integer not null
);

create table if not exists daily_revenue (
    day text,
    country text,
    channel text,
    orders integer not null,
    cents integer not null,
    primary key (day, country, channel)
);
