insert into artists (artist_id, name)
select distinct artist_id, artist_name from staged_songs
on conflict (artist_id) do update set name = excluded.name;

insert into songs (song_id, title, artist_id, year, seconds)
select song_id, title, artist_id, year, seconds from staged_songs
on conflict (song_id) do update
set title = excluded.title, artist_id = excluded.artist_id, year = excluded.year, seconds = excluded.seconds;
