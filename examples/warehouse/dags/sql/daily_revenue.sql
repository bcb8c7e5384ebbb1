delete from daily_revenue where day = '{{ ds }}';

insert into daily_revenue (day, country, channel, orders, cents)
select fact.day, customer.country, channel.name, count(*), sum(fact.cents)
from fact_orders fact
join dim_customer customer using (customer_key)
join channels channel using (channel_key)
where fact.day = '{{ ds }}'
group by 1, 2, 3;
