create table if not exists staged_songs (
    song_id integer,
    title text,
    year integer,
    seconds numeric,
    artist_id integer,
    artist_name text
);

create table if not exists staged_plays (
    play_id text,
    played_at timestamptz not null,
    song_id integer,
    user_id integer,
    user_name text,
    level text,
    city text
);
create index if not exists staged_plays_by_time on staged_plays (played_at);

create or replace function plays_between(start timestamptz, stop timestamptz) returns setof staged_plays as $$
    select * from staged_plays where played_at >= start and played_at < stop;
$$ language sql stable;

create table if not exists artists (artist_id integer primary key, name text not null);

create table if not exists songs (
    song_id integer primary key,
    title text not null,
    artist_id integer not null references artists,
    year integer,
    seconds numeric not null
);

create table if not exists users (
    user_id integer primary key,
    name text not null,
    level text not null,
    last_seen timestamptz not null
);

create table if not exists times (
    played_at timestamptz primary key,
    day date not null,
    hour integer not null,
    weekday integer not null
);

create table if not exists songplays (
    play_id text primary key,
    played_at timestamptz not null references times,
    user_id integer not null references users,
    song_id integer not null references songs,
    artist_id integer not null references artists,
    level text not null,
    city text
);
create index if not exists songplays_by_time on songplays (played_at);
