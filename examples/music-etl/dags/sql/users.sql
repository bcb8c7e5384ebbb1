-- A backfill loads hours side by side and in any order. The latest play decides a user's level,
-- and every hour locks users in the same order.
insert into users (user_id, name, level, last_seen)
select distinct on (user_id) user_id, user_name, level, played_at
from plays_between(:start, :end)
order by user_id, played_at desc
on conflict (user_id) do update
set name = excluded.name, level = excluded.level, last_seen = excluded.last_seen
where excluded.last_seen >= users.last_seen;
