-- Fills the first file of pg_xact, and then freezes every database so that the file is removed.
do $$
begin
    while pg_current_xact_id() < '1050000' loop
        commit;
    end loop;
end $$;
alter database template0 allow_connections true;
checkpoint;

vacuum freeze;
\connect template0
vacuum freeze;
\connect template1
vacuum freeze;
