/* SPDX-License-Identifier: MIT */
/*
 * The page-state protocol for Spin: one page, the thread that owns it, the library's releaser,
 * the module, and the kernel's reclaim of MADV_FREE pages. A store stays in a buffer until a
 * barrier, an unlock or the hardware drains it, as on x86.
 *
 * The module takes no lock: it uses the claim of <linux/karena.h> and compare-and-swap. The library
 * uses plain stores under the group's lock, and then makes its system call under reclaim_lock,
 * for which the owner waits.
 *
 * It checks that no byte is lost, that calloc() returns zeros, that a page in use stays USED, and
 * that an idle page which holds data keeps its hint. Each of these variants must fail:
 *
 *	NO_OWNER_BARRIER	no barrier between the store of USED and the load of the claim
 *	NO_MODULE_BARRIER	no barrier between the store of the claim and the load of the state
 *	NO_MODULE_CAS		the module stores ABSENT with a plain store
 *	NO_WAIT_FOR_DISCARD	the owner does not wait for a pending MADV_DONTNEED
 *	NO_WAIT_FOR_LAZY	the owner does not wait for a pending MADV_FREE
 *	LAZY_IS_ZERO		calloc() takes a lazy page to be zero
 *	LAZY_IS_STABLE		the owner skips a write because the page holds that data already
 *	HINT_FOR_ZAPPED_PAGE	even a page with no data must keep its hint. The library's store of
 *				LAZY can overwrite the module's ABSENT, so this shows that race
 */
#define ROUNDS 3

mtype = { NOTHING, ABSENT, USED, YOUNG, OLD, LAZY, DISCARD, ADVISE };

#define is_idle(value) (value == YOUNG || value == OLD || value == LAZY)

mtype state = ABSENT;
mtype buffered_state = NOTHING; /* of the thread that holds group_lock */
mtype pending_call = NOTHING; /* reclaim_range, and the system call that is due on it */
bool has_data; /* the page does not read as zero */
bool is_droppable; /* it has had MADV_FREE, and no write since */
bool hint, claim, buffered_claim, group_lock;
bool is_visiting, is_marking_idle;

inline drain_state()
{
	d_step {
		if
		:: buffered_state != NOTHING -> state = buffered_state; buffered_state = NOTHING
		:: else
		fi
	}
}

inline drain_claim()
{
	d_step { claim = claim || buffered_claim; buffered_claim = false }
}

inline lock_group()
{
	atomic { !group_lock -> group_lock = true }
}

/* Stores leave the buffer in order. */
inline unlock_group()
{
	drain_state();
	group_lock = false
}

inline drop_page()
{
	d_step { has_data = false; is_droppable = false }
}

inline write_page(is_nonzero)
{
	d_step { has_data = is_nonzero; is_droppable = false }
}

active proctype module()
{
	mtype seen;

end:	do
	:: atomic { hint -> hint = false; is_visiting = true };
		d_step { state = (state == YOUNG -> OLD : state) };
		buffered_claim = true;
#ifndef NO_MODULE_BARRIER
		drain_claim();
#endif
		/* Any idle page is due under memory pressure. */
		seen = state;
		if
		:: is_idle(seen) ->
			drop_page();
			drain_claim();
			seen = state;
#ifdef NO_MODULE_CAS
			state = (is_idle(seen) -> ABSENT : state)
#else
			d_step { state = (is_idle(seen) && state == seen -> ABSENT : state) }
#endif
		:: seen != OLD && seen != LAZY
		fi;
		drain_claim();
		claim = false;
		seen = state;
		atomic { hint = hint || is_idle(seen); is_visiting = false }
	od
}

/* reclaim_chunk_and_unlock(). A run also covers absent pages, whose state it leaves. */
active proctype library_releaser()
{
	mtype seen;

end:	do
	:: lock_group();
		seen = state;
		if
		:: is_idle(seen) || seen == ABSENT -> buffered_state = ABSENT; pending_call = DISCARD
		:: is_idle(seen) -> buffered_state = LAZY; pending_call = ADVISE
		:: seen == ABSENT -> pending_call = ADVISE
		:: seen == YOUNG -> buffered_state = OLD
		:: skip
		fi;
		unlock_group();
		if
		:: pending_call == DISCARD -> drop_page()
		:: pending_call == ADVISE -> is_droppable = true
		/* After a failed MADV_FREE, the page is discarded and stays LAZY. */
		:: pending_call == ADVISE -> drop_page()
		:: else
		fi;
		pending_call = NOTHING
	od
}

active proctype kernel_reclaim()
{
end:	do
	:: atomic { is_droppable -> drop_page() }
	od
}

active proctype hardware()
{
end:	do
	:: buffered_state != NOTHING -> drain_state()
	:: buffered_claim -> drain_claim()
	od
}

inline wait_for_reclaim()
{
#if defined(NO_WAIT_FOR_DISCARD)
	pending_call != ADVISE
#elif defined(NO_WAIT_FOR_LAZY)
	pending_call != DISCARD
#else
	pending_call == NOTHING
#endif
}

active proctype owner()
{
	byte round;
	bool is_zero;

	for (round : 1 .. ROUNDS) {
		lock_group();
		wait_for_reclaim();
#ifdef LAZY_IS_ZERO
		is_zero = state == ABSENT || state == LAZY;
#else
		is_zero = state == ABSENT;
#endif
		buffered_state = USED;
#ifndef NO_OWNER_BARRIER
		drain_state();
#endif
		!claim;
		unlock_group();
		if
		/* calloc() writes only to a page that reads as nonzero. */
		:: skip ->
			if
			:: !is_zero && has_data -> write_page(false)
			:: else
			fi;
			assert(!has_data)
		:: skip
		fi;
#ifdef LAZY_IS_STABLE
		if
		:: !has_data -> write_page(true)
		:: else
		fi;
#else
		write_page(true);
#endif
		assert(has_data && state == USED);
		lock_group();
		atomic { is_marking_idle = true; state = YOUNG };
		atomic { hint = true; is_marking_idle = false };
		unlock_group()
	}
}

#ifdef HINT_FOR_ZAPPED_PAGE
#define needs_hint (state == LAZY)
#else
#define needs_hint (is_idle(state) && has_data)
#endif

active proctype no_idle_page_is_forgotten()
{
end:	atomic { needs_hint && !hint && !is_marking_idle && !is_visiting -> assert(false) }
}
