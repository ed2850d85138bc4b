<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="seatrial" tests="1" failures="0" errors="1" time="0.000">
<testsuite name="seatrial" tests="1" failures="0" errors="1" skipped="0" time="0.000">
<testcase name="run" classname="seatrial" time="0.000"><error message="The run did not finish: Seatrial was killed, or stopped on an error. See its output."/></testcase>
</testsuite>
</testsuites>
