"""Giving every row its session: by id, by inactivity, or by attribution."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from goalrec.data.ordering import first_equal, renumber, run_starts, stable_order

PLACEHOLDERS = ("null", "none", "nan", "n/a", "\\n", "undefined", "unknown", "(not set)", "guest", "anonymous")


def is_placeholder(ids: pa.Array) -> np.ndarray:
    """[ids] Whether each id is a word that systems write where there is none."""
    return pc.is_in(pc.ascii_lower(ids), pa.array(PLACEHOLDERS, ids.type)).to_numpy(zero_copy_only=False)


def fill_users(sessions: np.ndarray, users: np.ndarray, user_ids: pa.Array) -> np.ndarray:
    """[rows] Users, where a row from before signing in takes the first user known for its session."""
    unknown = np.append(is_placeholder(user_ids), True)[users]
    if not unknown.any():
        return users
    known = np.flatnonzero(~unknown)
    first = np.full(sessions.max() + 1, len(users))
    np.minimum.at(first, sessions[known], known)
    return np.where(unknown, np.append(users, np.int32(-1))[first][sessions], users)


def separate_users(
    sessions: np.ndarray, session_ids: pa.Array, users: np.ndarray, user_ids: pa.Array
) -> tuple[np.ndarray, pa.Array, int]:
    """Split each session id that several users share, as when it counts a user's visits, into "user:session".

    Returns the rows' sessions, their ids, and the number of ids that were shared.
    """
    one_user = np.zeros(len(session_ids), np.int32)
    one_user[sessions] = users
    shared = np.zeros(len(session_ids), bool)
    shared[sessions[one_user[sessions] != users]] = True
    if not shared.any():
        return sessions, session_ids, 0
    rows = np.flatnonzero(shared[sessions])
    pairs, first = renumber(first_equal(sessions[rows], users[rows]), len(rows))
    colon = pa.scalar(":", session_ids.type)
    ids = pc.binary_join_element_wise(user_ids.take(users[rows[first]]), session_ids.take(sessions[rows[first]]), colon)
    separate = sessions.copy()
    separate[rows] = len(session_ids) + pairs
    separate, old = renumber(separate, len(session_ids) + len(ids))
    return separate, pa.concat_arrays([session_ids, ids]).take(old), int(shared.sum())


def cut_by_inactivity(owners: np.ndarray, times: np.ndarray, gap: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows' sessions, and the owner of each session. A pause of more than `gap` starts a new one."""
    order = stable_order(owners, times)
    starts = run_starts(owners[order])
    starts[1:] |= np.diff(times[order]) > gap
    sessions = np.empty_like(owners)
    sessions[order] = np.cumsum(starts, dtype=np.int32) - 1
    return sessions, owners[order[starts]]


def attribute(owners: np.ndarray, items: np.ndarray, times: np.ndarray, placed: np.ndarray, window: int) -> np.ndarray:
    """For each of the rows that follow the first `len(placed)`, the earlier row whose session it joins, or -1.

    That is the owner's latest event on the same item within the window, or else their latest event of any kind.
    Only rows where `placed` is true count.
    """
    asking = np.arange(len(placed), len(owners))
    wanted = np.zeros(owners.max() + 2, bool)
    wanted[owners[asking]] = True
    rows = np.concatenate([np.flatnonzero(placed & wanted[owners[: len(placed)]]), asking])
    found = np.full(len(asking), -1)
    for keys in ([owners], [owners, items]):
        ordered = rows[stable_order(*(key[rows] for key in keys), times[rows])]
        is_asking = ordered >= len(placed)
        latest = np.maximum.accumulate(np.where(is_asking, 0, np.arange(len(ordered))))
        asker, earlier = ordered[is_asking], ordered[latest[is_asking]]
        fits = (earlier < len(placed)) & (times[asker] - times[earlier] <= window) & (times[earlier] <= times[asker])
        for key in keys:
            fits &= key[asker] == key[earlier]
        found[asker[fits] - len(placed)] = earlier[fits]
    return found
