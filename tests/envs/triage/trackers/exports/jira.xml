<!-- A search request -->
<rss version="0.92"><channel><title>Jira</title>
<item>
  <title>[APP-1] Café crashes on save</title><key id="10001">APP-1</key><summary>Café crashes on save</summary>
  <description>&lt;p&gt;Open a file.&lt;br/&gt;
Save it; it says &amp;quot;no&amp;quot;.&lt;/p&gt;</description>
  <type id="1">Bug</type><priority id="1">Blocker</priority><reporter username="tester01">tester01</reporter>
  <labels><label>crash</label><label>data-loss</label></labels>
  <fixVersion>3.10</fixVersion><fixVersion>3.9</fixVersion><component>Editor</component>
  <comments>
    <comment id="1" author="tester02">&lt;p&gt;Seen here too; twice.&lt;/p&gt;</comment>
    <comment id="2" author="githubbot">&lt;p&gt;Reminder sent.&lt;/p&gt;</comment>
  </comments>
  <issuelinks><issuelinktype id="1"><name>Duplicate</name><outwardlinks description="duplicates">
    <issuelink><issuekey id="10002">APP-2</issuekey></issuelink>
  </outwardlinks></issuelinktype></issuelinks>
</item>
<item><key>APP-2</key><summary>Tooltip is cut</summary><priority id="4">Minor</priority><description/></item>
</channel></rss>
