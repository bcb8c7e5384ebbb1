delete from fact_orders where day = '{{ ds }}';

insert into fact_orders (order_id, day, customer_key, channel_key, cents)
select o.id, o.day, customer.customer_key, channel.channel_key, o.cents
from staged_orders o
join dim_customer customer on customer.day = o.day and customer.customer_id = o.customer_id
join channels channel on channel.name = o.channel
where o.day = '{{ ds }}';
