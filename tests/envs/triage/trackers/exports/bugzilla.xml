<?xml version="1.0" encoding="UTF-8" standalone="yes" ?>
<!DOCTYPE bugzilla SYSTEM "bugzilla.dtd">
<bugzilla version="5.0">
<bug>
  <bug_id>1</bug_id><short_desc>Café crashes on save</short_desc><priority>P1</priority>
  <component>Editor</component><target_milestone>3.9</target_milestone><keywords>crash, data-loss</keywords>
  <reporter name="">tester01@example.invalid</reporter><dup_id>2</dup_id>
  <comment_sort_order>newest_to_oldest</comment_sort_order>
  <long_desc><who>release-bot@example.invalid</who><thetext>Reminder sent.</thetext></long_desc>
  <long_desc><who>tester02@example.invalid</who><thetext>Seen here too; twice.</thetext></long_desc>
  <long_desc><who>tester01@example.invalid</who><thetext>Open a file.
Save it; it says &quot;no&quot;.</thetext></long_desc>
</bug>
<bug><bug_id>2</bug_id><short_desc>Tooltip is cut</short_desc><priority>P4</priority></bug>
</bugzilla>
