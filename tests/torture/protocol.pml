/* The protocol between latches, eviction, write-back and drop, for the spin model checker.
 *
 * Two users and a truncate or a checkpoint share a fork of two blocks. Each step here is one access
 * to shared memory in src/pool, under the name of the function that makes it; docs/architecture.md
 * numbers the rules. Left out are pins, which count as sharers do, the choice of a victim, which is
 * any frame here, I/O errors, and how a waiter sleeps. Memory is sequentially consistent.
 *
 * protocol_test.sh sets FRAMES to 1 or 2, and OMIT to 0 or to one of these safeguards. */

#define SIZE_RECHECK    1 /* Of a miss, under the lock: rule 6. */
#define TABLE_RECHECK   2 /* Likewise. */
#define DETACH_VERSION  3 /* Rule 3. */
#define EVICTION_SWAP   4 /* That the victim's state is as it was seen. */
#define DROP_RECHECK    5 /* Of a frame that the scan found: rule 7. */
#define DROP_WAIT       6 /* For I/O: rule 8. */
#define FREE_RECHECK    7 /* Of a detached frame, by its last holder. */
#define WRITE_RECHECK   8 /* That a page which was listed is still in its frame. */
#define CHECKPOINT_WAIT 9 /* For a page that is latched or being written. */

#define SHARER    1
#define SHARERS   3
#define EXCLUSIVE 4
#define HOLDERS   7
#define LIVE      8
#define IN_IO     16
#define COPYING   32
#define DIRTY     64
#define VERSION   128
#define VERSIONS  (255 * VERSION)

#define BLOCKS 2
#define CUT    1 /* The block that is truncated. */
#define NONE   2 /* No frame. */

#define blockers(hold) (hold == SHARER -> EXCLUSIVE : HOLDERS | COPYING)

byte frames, omit;

short state[2];
byte tag[2], page[2]; /* A page's bytes are the count of changes to its block. */
bool is_taken[2], is_locked;
byte table[BLOCKS] = NONE, nblocks = BLOCKS;
byte file[BLOCKS], file_blocks = BLOCKS;

byte latest[BLOCKS]; /* What a log would say that each block holds. */

inline lock()   { atomic { !is_locked -> is_locked = true } }
inline unlock() { is_locked = false }

inline frame_await(watched)
{
    atomic { (state[f] ^ seen) & (watched | LIVE | VERSIONS) -> seen = 0 }
}

inline frame_swap(next)
{
    atomic {
        swapped = state[f] == seen;
        state[f] = (swapped -> next : state[f]);
        seen = (swapped -> seen : 0)
    }
}

inline try_detach_page()
{
    frame_swap((seen & ~(LIVE | DIRTY)) + (omit == DETACH_VERSION -> 0 : VERSION));
    table[tag[f]] = (swapped -> NONE : table[tag[f]])
}

inline free_frames_give()
{
    assert(is_taken[f] && !(state[f] & (LIVE | HOLDERS)));
    is_taken[f] = false
}

/* add_page() and write_batch(), for the page `listed` in frame `f`. */
inline write_back(waits)
{
    do
    :: seen = state[f];
       if
       :: omit != WRITE_RECHECK && (!(seen & LIVE) || tag[f] != listed) -> break
       :: else
       fi;
       if
       :: !(seen & (DIRTY | EXCLUSIVE | IN_IO)) || (!waits && (seen & (EXCLUSIVE | IN_IO))) -> break
       :: waits && (seen & (EXCLUSIVE | IN_IO)) -> frame_await(EXCLUSIVE | IN_IO)
       :: else ->
          frame_swap((seen & ~DIRTY) | IN_IO | COPYING);
          if
          :: swapped ->
             d_step { assert(!(state[f] & EXCLUSIVE)); copy = page[f] };
             state[f] = state[f] - COPYING;
             d_step { assert(listed < file_blocks && tag[f] == listed); file[listed] = copy };
             state[f] = state[f] - IN_IO;
             break
          :: else
          fi
       fi
    od;
    atomic { seen = 0; listed = 0; copy = 0; swapped = false }
}

proctype user(byte hold)
{
    byte block, f, listed, copy;
    short seen;
    bool swapped;

    if :: block = 0 :: block = CUT fi;

tp_get_patiently: /* Without the lock, the table may miss a page. */
    if
    :: atomic { table[block] != NONE -> f = table[block] };
       seen = state[f];
       if
       :: (seen & LIVE) && tag[f] == block ->
          if
          :: seen & blockers(hold) -> frame_await(blockers(hold))
          :: else ->
             frame_swap(seen + hold + (hold == EXCLUSIVE -> VERSION : 0));
             if :: swapped -> goto held :: else fi
          fi;
          goto tp_get_patiently
       :: else
       fi
    :: true
    fi;
    atomic { seen = 0; f = 0; swapped = false; if :: block >= nblocks -> goto done :: else fi };
    lock();

claim:
    if
    :: (omit != SIZE_RECHECK && block >= nblocks) || (omit != TABLE_RECHECK && table[block] != NONE) ->
       unlock();
       goto tp_get_patiently
    :: else
    fi;
    atomic {
        if
        :: !is_taken[0] -> f = 0; goto install_page
        :: is_taken[0] && frames > 1 && !is_taken[1] -> f = 1; goto install_page
        :: else -> select(f : 0 .. frames - 1)
        fi
    }

consider_head:
    seen = state[f];
    if
    :: (seen & (LIVE | HOLDERS | IN_IO | DIRTY)) == LIVE ->
       atomic { seen = (omit == EVICTION_SWAP -> state[f] : seen); try_detach_page() };
       if :: !swapped -> goto consider_head :: else fi
    :: (seen & (LIVE | HOLDERS | IN_IO | DIRTY)) == (LIVE | DIRTY) ->
       atomic { listed = tag[f]; unlock() };
       write_back(false);
       lock();
       goto claim
    :: !(seen & (LIVE | HOLDERS)) /* Its last holder did not notice that it was detached. */
    :: seen & IN_IO -> unlock(); frame_await(IN_IO); lock(); goto claim
    :: else -> unlock(); goto done /* -ENOBUFS */
    fi;

install_page:
    atomic { assert(!(state[f] & (LIVE | HOLDERS))); is_taken[f] = true; tag[f] = block; seen = 0 };
    state[f] = state[f] + LIVE + EXCLUSIVE + IN_IO;
    d_step { assert(table[block] == NONE); table[block] = f };
    unlock();
    d_step { assert(block < file_blocks); page[f] = file[block] };
    state[f] = state[f] - EXCLUSIVE - IN_IO + hold;

held: /* As a log's user: under the log's lock, and only if tide_buf_is_current(). */
    atomic {
        seen = 0;
        assert(tag[f] == block && is_taken[f]);
        assert((state[f] & HOLDERS) == EXCLUSIVE || (hold == SHARER && !(state[f] & EXCLUSIVE)));
        swapped = block < nblocks && (state[f] & LIVE);
        assert(!swapped || page[f] == latest[block]);
        swapped = swapped && hold == EXCLUSIVE;
        latest[block] = latest[block] + swapped;
        page[f] = page[f] + swapped
    }
    d_step { state[f] = state[f] | (swapped && (state[f] & LIVE) -> DIRTY : 0); swapped = false };

    /* tide_buf_release(). The flags that it reads may be old, and still say LIVE. */
    d_step { assert(tag[f] == block); state[f] = state[f] - hold };
    if
    :: !(state[f] & LIVE) ->
       lock();
       atomic {
           if
           :: omit == FREE_RECHECK || (!(state[f] & (LIVE | HOLDERS)) && is_taken[f]) ->
              free_frames_give()
           :: else
           fi;
           unlock()
       }
    :: true
    fi;
done:
    atomic { block = 0; f = 0; seen = 0; swapped = false }
}

/* truncate_locked(), by a scan, and then an extend. A drop takes the same steps. */
proctype cutter()
{
    byte f;
    short seen;
    bool swapped;

    nblocks = CUT;
    latest[CUT] = 0; /* The log's hook. */
    lock();
    unlock();
    for (f : 0 .. frames - 1) {
        if
        :: (state[f] & LIVE) && tag[f] == CUT ->
           lock();
           do /* discard_frame() */
           :: seen = state[f];
              if
              :: !(seen & LIVE) || (omit != DROP_RECHECK && tag[f] != CUT) -> break
              :: else
              fi;
              if
              :: omit != DROP_WAIT && (seen & IN_IO) -> unlock(); frame_await(IN_IO); lock()
              :: else ->
                 try_detach_page();
                 if
                 :: swapped && !(seen & HOLDERS) -> atomic { free_frames_give() }; break
                 :: swapped && (seen & HOLDERS) -> break
                 :: else
                 fi
              fi
           od;
           atomic { seen = 0; swapped = false; unlock() }
        :: else
        fi
    }
    atomic { assert(table[CUT] == NONE); file_blocks = CUT; file[CUT] = 0 };
    d_step { file_blocks = BLOCKS; nblocks = BLOCKS }
}

/* write_dirty(). It must cover each change that was logged before it began. */
proctype checkpointer()
{
    byte f, listed, copy, covered;
    short seen;
    bool swapped;

    covered = latest[0];
    for (f : 0 .. frames - 1) {
        if
        :: (state[f] & LIVE) && (state[f] & (DIRTY | EXCLUSIVE | IN_IO)) ->
           listed = tag[f];
           write_back((omit != CHECKPOINT_WAIT))
        :: else
        fi
    }
    assert(file[0] >= covered)
}

/* Frame 0 starts with either block, clean or dirty. */
init
{
    atomic {
        c_code { now.frames = atoi(getenv("FRAMES")); now.omit = atoi(getenv("OMIT")); };
        if :: tag[0] = 0 :: tag[0] = CUT fi;
        if :: state[0] = LIVE :: state[0] = LIVE | DIRTY; page[0] = 1; latest[tag[0]] = 1 fi;
        table[tag[0]] = 0;
        is_taken[0] = true;
        run user(EXCLUSIVE);
        if :: run user(SHARER) :: run user(EXCLUSIVE) fi;
        if :: run cutter() :: run checkpointer() fi
    }
}
