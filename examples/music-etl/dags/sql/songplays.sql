delete from songplays where played_at >= :start and played_at < :end;

insert into songplays (play_id, played_at, user_id, song_id, artist_id, level, city)
select play_id, played_at, user_id, song_id, artist_id, level, city
from plays_between(:start, :end)
join songs using (song_id);
