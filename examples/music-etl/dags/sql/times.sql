insert into times (played_at, day, hour, weekday)
select played_at, utc::date, extract(hour from utc), extract(isodow from utc)
from plays_between(:start, :end), timezone('UTC', played_at) as utc
on conflict do nothing;
