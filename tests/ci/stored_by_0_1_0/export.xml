<?xml version="1.0" encoding="utf-8"?>
<testsuites tests="6" failures="0" errors="0" skipped="5" time="0.209" name="tensorbaton">
  <testsuite tests="6" failures="0" errors="0" skipped="5" time="0.209" name="buffer">
    <testcase classname="buffer" name="scopes.tasks-do-not-mix" time="0.000000000">
      <skipped message="unsupported: Tasks that take turns on one thread each see only their own scopes.">the scopes contract is not offered</skipped>
    </testcase>
    <testcase classname="buffer" name="staging.capacity-is-exact" time="0.135000000">
      <skipped message="known: A map takes as many entries as its capacity; one more put waits until a get makes room.">Known:    put(2, 'v2') did not wait: it returned None
Rule:     A map takes as many entries as its capacity; one more put waits until a get makes room.
Expected: put number 3 to wait at capacity 2
Seen:     put(2, 'v2') did not wait: it returned None
Rerun:    tensorbaton check --impl buffer.py --only staging.capacity-is-exact --seed 0</skipped>
    </testcase>
    <testcase classname="buffer" name="staging.get-by-key" time="0.000000000">
      <skipped message="unsupported: A get with a key takes that entry and no other, also when the key is 0.">needs staging.keyed</skipped>
    </testcase>
    <testcase classname="buffer" name="staging.put-then-get" time="0.074000000">
      <system-out>passed: Each entry that is put comes out once, with its key, and counts in the size until then.</system-out>
    </testcase>
    <testcase classname="buffer" name="staging.one-get-admits-one-put" time="0.000000000">
      <skipped message="not-run: Of several waiting puts, each get lets one in; the others go on waiting.">it rests on staging.capacity-is-exact, which does not pass</skipped>
    </testcase>
    <testcase classname="buffer" name="staging.racing-puts-respect-bounds" time="0.000000000">
      <skipped message="not-run: Of several puts that race for the last room in a map, only as many enter as fit.">it rests on staging.capacity-is-exact, which does not pass</skipped>
    </testcase>
  </testsuite>
</testsuites>
