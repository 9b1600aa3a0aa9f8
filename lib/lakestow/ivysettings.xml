<!-- Spark looks in the local Maven folder first, and fails where that holds a POM without its jar. -->
<ivysettings>
  <settings defaultResolver="central"/>
  <resolvers>
    <ibiblio name="central" m2compatible="true"/>
  </resolvers>
</ivysettings>
